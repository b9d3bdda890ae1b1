"""What the program's source says, as far as its syntax shows."""
