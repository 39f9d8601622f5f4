import pytest

from jitcore.passes.gpu.placement.choose_device import choose_device
from tests.passes.checking import check_pass


def function(attrs="", loop="forall", inside="", size=4, repeated=False):
    kernel = f"""
      kernel {attrs} {{
        {loop} 0, 4 |%i: i64| {{
          {inside}
          store %i, %a, %i
        }}
      }}"""
    body = f"for 0, 2 |%t: i64| {{ {kernel} }}" if repeated else kernel
    return f'func "f"(%a: i64[{size}]) {{ {body} }}'


ON_THE_DEVICE = {
    "a small kernel that runs once": {},
    "a repeated kernel on a large array": {"repeated": True, "size": 1025},
    "scratch of one size": {"inside": "%s: i64[3] = alloc"},
    "a check": {"inside": 'check true <error="IndexError">'},
    "an atomic": {"inside": 'atomic 1, %a, %i <combine="add">'},
}
ON_THE_HOST = {
    "its outer loop is serial": {"loop": "for"},
    "it needs Python or reference counts": {"inside": "retain %a"},
    "its iterations allocate arrays of different sizes": {"inside": "%s: i64[%i] = alloc"},
    "it is in a loop, and smaller than a launch": {"repeated": True, "size": 1024},
}


@pytest.mark.parametrize("changes", ON_THE_DEVICE.values(), ids=ON_THE_DEVICE)
def test_goes_to_the_device(changes):
    check_pass(choose_device, given=function(**changes), expect=function("<device=true>", **changes), rounds=1)


@pytest.mark.parametrize(("reason", "changes"), ON_THE_HOST.items(), ids=ON_THE_HOST)
def test_stays_on_the_host_because(reason, changes):
    check_pass(choose_device, given=function(**changes), expect=function(f'<host="{reason}">', **changes), rounds=1)


@pytest.mark.parametrize(
    ("other", "place"), [("forall", "device=true"), ("for", 'host="it is in a loop, and smaller than a launch"')]
)
def test_a_tiny_kernel_joins_large_ones_unless_the_host_has_work_anyway(other, place):
    def kernels(*attrs):
        loops = [("forall", "%small"), ("forall", "%large"), (other, "%large")]
        body = "\n".join(
            f"kernel {x} {{ {loop} 0, 4 |%i: i64| {{ store %i, {array}, %i }} }}"
            for x, (loop, array) in zip(attrs, loops, strict=True)
        )
        return f'func "f"(%small: i64[4], %large: i64[2000]) {{ for 0, 2 |%t: i64| {{ {body} }} }}'

    last = "<device=true>" if other == "forall" else '<host="its outer loop is serial">'
    check_pass(choose_device, given=kernels("", "", ""), expect=kernels(f"<{place}>", "<device=true>", last), rounds=1)
