"""What every crawler shares: its settings, and saving what it builds."""

from abc import abstractmethod
from pathlib import Path

from datasets import DatasetDict

from sagkit.core.settings import Configured
from sagkit.core.storage import require_free
from sagkit.data.dataset_folder import save_data, save_several


class Crawler(Configured):
    """A configured source of datasets. Register a subclass in the entry-point group `sagkit.crawlers`."""

    @abstractmethod
    def datasets(self) -> dict[str, DatasetDict]:
        """Fetch and build: one dataset or more, by name."""

    def save(self, folder: str | Path) -> dict[Path, DatasetDict]:
        """Build into a new `folder`: one dataset as the folder itself, and several as folders inside it."""
        path = Path(folder).expanduser()
        require_free(path)
        built = self.datasets()
        if len(built) > 1:
            save_several(built, path)
            return {path / name: data for name, data in built.items()}
        [data] = built.values()
        save_data(data, path)
        return {path: data}
