"""What the tests in Chromium share."""

LAPTOP, PHONE = 1280, 360
MARKUP = '</script><img src=x><b>"$x$'
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
