"""Class names as people type them: their spellings, biological forms, synonyms and typos."""
