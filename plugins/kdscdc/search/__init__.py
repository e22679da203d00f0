"""Publishing documents to Typesense."""
