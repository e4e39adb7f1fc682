"""A power cut, as a gateway finds it afterwards: older files, and a lock from an earlier boot."""

import shutil

import psutil


def save_disk(gateway, folder):
    """Whatever the gateway writes after this is lost in `cut_power`."""
    process, ignore = psutil.Process(gateway.process.pid), shutil.ignore_patterns("runtimes")
    process.suspend()  # A checkpoint between two of the files would leave what no power cut does.
    try:
        return shutil.copytree(gateway.data_dir, folder / "on-disk", ignore=ignore)
    finally:
        process.resume()


def cut_power(gateway, saved):
    """Kill the gateway, and start it again on the saved files."""
    gateway.kill()
    shutil.copytree(saved, gateway.data_dir, dirs_exist_ok=True)
    (gateway.data_dir / "store.lock").write_text("the id of an earlier boot")
    gateway.start()
