"""A power cut, as a gateway finds it afterwards: older files, and a lock from an earlier boot."""

import shutil


def save_disk(gateway, folder):
    """Whatever the gateway writes after this is lost in `cut_power`."""
    return shutil.copytree(gateway.data_dir, folder / "on-disk", ignore=shutil.ignore_patterns("runtimes"))


def cut_power(gateway, saved):
    """Kill the gateway, and start it again on the saved files."""
    gateway.kill()
    shutil.copytree(saved, gateway.data_dir, dirs_exist_ok=True)
    (gateway.data_dir / "store.lock").write_text("the id of an earlier boot")
    gateway.start()
