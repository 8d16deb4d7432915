"""The general recipe, for metrics of the user's own making."""

from dataclasses import dataclass, replace

from shapemetrics.core.metric import Method
from shapemetrics.core.spec import UserCode
from shapemetrics.core.traits import Description, Ground, Matrices, Streams
from shapemetrics.metrics.features.base import Step, check_steps
from shapemetrics.metrics.features.linear import PCA, Center, Identity, Whiten
from shapemetrics.metrics.groups.base import Group, solver_of
from shapemetrics.metrics.groups.base import Identity as IdentityGroup
from shapemetrics.metrics.groups.orthogonal import Orthogonal
from shapemetrics.metrics.methods.aligned import AlignedMethod
from shapemetrics.metrics.methods.ground import check_ground, ground_traits
from shapemetrics.metrics.methods.options import check_optional_count, up_to_rotation
from shapemetrics.metrics.methods.space import AlignedSpace, GeometricMetric
from shapemetrics.support.errors import option_error


@dataclass(frozen=True, repr=False, kw_only=True)
class ShapeMetric(GeometricMetric):
    """A shape metric of your own: d(X, Y) = min over T in `group` of ground(φ(X), φ(Y)T).

    Any φ that sees one representation at a time, with any group of orthogonal maps, gives a true metric
    (Williams et al. 2021, Propositions 1 and 2).

    Parameters
    ----------
    features : feature map, function or list of these
        All of φ, applied in order; nothing else is done to the responses, not even centring. A function takes
        stimuli × neurons to stimuli × features. See `sm.features`.
    group : group
        See `sm.groups`.
    ground : {'angular', 'euclidean'}
    width : int, optional
        Pad all features with zeros to this width. Groups other than `Orthogonal` and `Identity` need it to
        compare features of unequal widths.
    preprocess
        As for `Procrustes`. It comes before `features`.

    Examples
    --------
    >>> metric = sm.ShapeMetric(features=[np.sqrt, sm.features.Center()], group=sm.groups.Permutations())
    >>> counts = np.random.default_rng(0).poisson(3, size=(20, 4))
    >>> round(metric.distance(counts, 4 * counts[:, ::-1]), 9)
    0.0
    """

    features: Step | tuple[Step, ...] = Center()  # noqa: RUF009 (immutable)
    group: Group = Orthogonal()  # noqa: RUF009 (immutable)
    ground: Ground = "angular"
    width: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.group, Group | UserCode):
            raise option_error(
                "group",
                "must be a group such as sm.groups.Orthogonal(), or an instance of your own subclass of "
                f"sm.groups.Group, but it is {self.group!r:.60}.",
            )
        self._set(
            features=check_steps(self.features),
            ground=check_ground(self.ground),
            width=check_optional_count("width", self.width),
        )

    def on_features(self) -> "ShapeMetric":
        return replace(self, features=Identity(), preprocess=None)

    def _method(self) -> Method:
        description = Description(
            "a shape distance with a feature map and a group of our own choice",
            preparation=(f"Features were padded with zeros to a width of {self.width:,}.",) if self.width else (),
        )
        steps = self.features if isinstance(self.features, tuple) else (self.features,)
        solver = solver_of(self.group) if isinstance(self.group, Group) else self.group
        space = AlignedSpace(self, steps, solver, self.width)
        matrices = _matrices(steps) if isinstance(self.group, Orthogonal) else ()
        streams: Streams | None = "spectra" if matrices else None
        if all(isinstance(step, Identity | Center) for step in steps):
            streams = "cross-products"
        traits = ground_traits(self.ground, aligns=True, matrices=matrices, streams=streams)
        return AlignedMethod(self, traits, description, space)


def _matrices(steps: tuple[Step, ...]) -> Matrices:
    """The ready-made matrices that these steps take: any, if they are all linear ones of ours and the first centres."""
    if not all(isinstance(step, Identity | Center | PCA | Whiten) for step in steps):
        return ()
    return up_to_rotation(any(isinstance(s, Center) or (isinstance(s, PCA | Whiten) and s.center) for s in steps[:1]))


def ground_metric(ground: Ground) -> ShapeMetric:
    """The ground distance alone, with no feature map and no alignment."""
    return ShapeMetric(features=Identity(), group=IdentityGroup(), ground=ground)
