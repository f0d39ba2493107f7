"""Choosing the cells that anchor a potential to DFT."""
