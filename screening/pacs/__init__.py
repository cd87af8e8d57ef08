"""The DICOM network services."""
