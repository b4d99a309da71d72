"""The bars, terms and costs that research runs on."""
