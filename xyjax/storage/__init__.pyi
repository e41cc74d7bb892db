from .atomic import write_text as write_text
from .checkpoints import run_resumably as run_resumably
from .samples import read_samples as read_samples
from .tables import Table as Table
from .tables import read_table as read_table
from .tables import write_table as write_table
from .user_files import Reading as Reading
from .user_files import read_configurations as read_configurations
