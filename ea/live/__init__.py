"""The live advisor, its journal, and the processes that keep it running."""
