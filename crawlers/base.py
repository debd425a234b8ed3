"""The base class of crawlers, including third-party ones."""

from abc import abstractmethod
from pathlib import Path

from datasets import DatasetDict

from sagkit.core.settings import Configured
from sagkit.core.storage import require_free
from sagkit.data.dataset_folder import save_data, save_several


class Crawler(Configured):
    """The base class of a source of datasets for `sagkit crawl`.

    A subclass sets `name`, declares its settings as annotated fields, and implements `datasets`. Register it in the
    entry-point group `sagkit.crawlers`.

    Args:
        **settings: The subclass's fields. An unknown or invalid one raises `SagkitError`.
    """

    @abstractmethod
    def datasets(self) -> dict[str, DatasetDict]:
        """Fetch the data and build the datasets.

        Returns:
            One dataset or more, by name.
        """

    def save(self, folder: str | Path) -> dict[Path, DatasetDict]:
        """Build the datasets and save them.

        Args:
            folder: A new folder. A single dataset is saved as this folder, and several as folders inside it.

        Returns:
            Each dataset, by the folder that holds it.
        """
        path = Path(folder).expanduser()
        require_free(path)
        built = self.datasets()
        if len(built) > 1:
            save_several(built, path)
            return {path / name: data for name, data in built.items()}
        [data] = built.values()
        save_data(data, path)
        return {path: data}
