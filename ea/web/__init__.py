"""The live page. It runs in a process of its own, reads heartbeats and journals, and loads neither numpy nor pandas."""
