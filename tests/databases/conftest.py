from tests.databases.servers import postgres
from tests.databases.stores import make_store, settled, store

__all__ = ["make_store", "postgres", "settled", "store"]
