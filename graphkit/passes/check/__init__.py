"""Telling whether a pass kept what a program does, and reducing a program that shows it did not."""
