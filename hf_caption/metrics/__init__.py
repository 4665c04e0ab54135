"""Caption metrics that match coco-caption and need no Java. Scores are on the 0 to 100 scale."""
