"""The Expert Advisor: strategy, live loop, research, reports and the command line."""

# New objects between garbage collections. At Python's default, most of them would fall in the imports, for nothing.
COLLECT_EVERY = 1_000_000
