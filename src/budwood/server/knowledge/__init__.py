"""Our own routes: the library, documents, jobs and savings."""
