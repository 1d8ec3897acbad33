"""The studio: builds, previews and runs pipeline files in the browser."""
