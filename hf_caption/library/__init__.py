"""Work on a whole collection of pictures: search, corrections and alt text."""
