"""Upstream's name for fetching one file."""

import os
from pathlib import Path

from simapp.cloud.storage import Storage
from simapp.locations import Location


class S3Client(Storage):
    def download_file(self, bucket: str, s3_key: str, local_path: str | os.PathLike[str]) -> None:
        """Fetch a key, with backoff for passing faults. A missing or refused key is a 400 at once."""
        self.download(Location(bucket, s3_key), Path(local_path))
