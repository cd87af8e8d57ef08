"""From a file to a `Radiograph`."""
