from typing import Any

from dcv.worker import request


def Fitting(is_drop_in: bool = False, **fields: Any) -> Any:
    return request.Fitting(**fields)
