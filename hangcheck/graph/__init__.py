"""The wait graph of a snapshot: who waits for whom, who is stuck, and who gets anywhere."""
