"""Everything MetaTrader: typed records, order building, the simulated terminal, paper fills and bar files."""
