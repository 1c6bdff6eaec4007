"""What the demo applies. Written out here because an installed Tenon has no `examples/` folder."""

from domain.apis import names
from domain.apis.meta import Json

REPLICAS = 5

NODE_CLASS: Json = {
    "apiVersion": f"{names.LINODE}/v1alpha1",
    "kind": names.NODE_CLASS_KIND,
    "metadata": {"name": "default"},
    "spec": {},
}

NODE_POOL: Json = {
    "apiVersion": f"{names.KARPENTER}/v1",
    "kind": "NodePool",
    "metadata": {"name": "default"},
    "spec": {
        "template": {
            "spec": {
                "nodeClassRef": {"group": names.LINODE, "kind": names.NODE_CLASS_KIND, "name": "default"},
                "requirements": [{"key": names.INSTANCE_CLASS, "operator": "In", "values": ["standard", "dedicated"]}],
            }
        },
        "limits": {"cpu": "100"},
        "disruption": {"consolidateAfter": "5s"},
    },
}

DEPLOYMENT: Json = {
    "apiVersion": "apps/v1",
    "kind": "Deployment",
    "metadata": {"name": "web", "namespace": "default"},
    "spec": {
        "replicas": REPLICAS,
        "selector": {"matchLabels": {"app": "web"}},
        "template": {
            "metadata": {"labels": {"app": "web"}},
            "spec": {"containers": [{"name": "web", "image": "pause", "resources": {"requests": {"cpu": "1"}}}]},
        },
    },
}
