"""The record of what passes did, and how it is shown."""
