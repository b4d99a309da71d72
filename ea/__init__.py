"""The Expert Advisor: strategy, live loop, research, reports and the command line."""
