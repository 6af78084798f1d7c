"""`sklearn.model_selection`, with the loops over fits on dcv's engine."""

import typing

from sklearn.model_selection import BaseCrossValidator as BaseCrossValidator
from sklearn.model_selection import BaseShuffleSplit as BaseShuffleSplit
from sklearn.model_selection import FixedThresholdClassifier as FixedThresholdClassifier
from sklearn.model_selection import GroupKFold as GroupKFold
from sklearn.model_selection import GroupShuffleSplit as GroupShuffleSplit
from sklearn.model_selection import KFold as KFold
from sklearn.model_selection import LeaveOneGroupOut as LeaveOneGroupOut
from sklearn.model_selection import LeaveOneOut as LeaveOneOut
from sklearn.model_selection import LeavePGroupsOut as LeavePGroupsOut
from sklearn.model_selection import LeavePOut as LeavePOut
from sklearn.model_selection import ParameterGrid as ParameterGrid
from sklearn.model_selection import ParameterSampler as ParameterSampler
from sklearn.model_selection import PredefinedSplit as PredefinedSplit
from sklearn.model_selection import RepeatedKFold as RepeatedKFold
from sklearn.model_selection import RepeatedStratifiedKFold as RepeatedStratifiedKFold
from sklearn.model_selection import ShuffleSplit as ShuffleSplit
from sklearn.model_selection import StratifiedGroupKFold as StratifiedGroupKFold
from sklearn.model_selection import StratifiedKFold as StratifiedKFold
from sklearn.model_selection import StratifiedShuffleSplit as StratifiedShuffleSplit
from sklearn.model_selection import TimeSeriesSplit as TimeSeriesSplit
from sklearn.model_selection import TunedThresholdClassifierCV as TunedThresholdClassifierCV
from sklearn.model_selection import check_cv as check_cv
from sklearn.model_selection import train_test_split as train_test_split

from dcv.model_selection.displays import LearningCurveDisplay as LearningCurveDisplay
from dcv.model_selection.displays import ValidationCurveDisplay as ValidationCurveDisplay
from dcv.model_selection.searches import GridSearchCV as GridSearchCV
from dcv.model_selection.searches import HalvingGridSearchCV as HalvingGridSearchCV
from dcv.model_selection.searches import HalvingRandomSearchCV as HalvingRandomSearchCV
from dcv.model_selection.searches import RandomizedSearchCV as RandomizedSearchCV
from dcv.model_selection.validation import cross_val_predict as cross_val_predict
from dcv.model_selection.validation import cross_val_score as cross_val_score
from dcv.model_selection.validation import cross_validate as cross_validate
from dcv.model_selection.validation import learning_curve as learning_curve
from dcv.model_selection.validation import permutation_test_score as permutation_test_score
from dcv.model_selection.validation import validation_curve as validation_curve

if not typing.TYPE_CHECKING:  # type checkers read the names from the imports
    __all__ = sorted(name for name, value in globals().items() if callable(value))
