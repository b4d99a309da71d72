"""The trading loop, which is the same against a real terminal, a paper account and the simulator."""
