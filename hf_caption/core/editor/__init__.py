"""From a draft to the caption that is given: what is doubtful goes, and the user's wording is applied."""
