"""Find what makes a hung program pass: a remedy, a newer release or an edit of its source."""
