"""What loops touch and carry: integer expressions, ranges, accesses, dependences and guards."""
