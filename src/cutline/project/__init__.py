"""All that knows a project's folder, git or DVC."""
