"""What the advisor would have done, and whether that was skill or luck."""
