from .errors import DatasetError as DatasetError
from .management.check import check_dataset as check_dataset
from .management.install import add_dataset as add_dataset
from .management.install import fetch_dataset as fetch_dataset
from .management.install import list_datasets as list_datasets
from .management.load import load_dataset as load_dataset
