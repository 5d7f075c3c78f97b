"""The scheduler's only HTTP route on Kubernetes, which the operator polls to detect idleness."""

from distributed.http.scheduler.api import CheckIdleHandler

routes: list[tuple[str, type, dict[str, object]]] = [("/api/v1/check_idle", CheckIdleHandler, {})]
