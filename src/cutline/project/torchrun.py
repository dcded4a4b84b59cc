"""torchrun, without its traceback after Ctrl-C or after a worker's own error message."""

from torch.distributed.elastic.multiprocessing.api import SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.run import main

if __name__ == "__main__":
    try:
        main()
    except (SignalException, ChildFailedError) as error:
        raise SystemExit(130 if isinstance(error, SignalException) else 1) from None
