"""An open vocabulary: retrieving and copying names, and telling how true a caption is."""
