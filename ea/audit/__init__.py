"""Reads a journal back, explains its decisions, and compares the run with a backtest."""
