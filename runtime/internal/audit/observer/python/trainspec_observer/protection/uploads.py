"""Holds back what a script would change on the Hugging Face Hub, and lets it go on as if that had worked."""

from __future__ import annotations

import functools
import inspect
import os
from typing import Any

from .. import recording, records
from ..importing import after_import

# HfApi's methods that change something start with one of these.
_VERBS = (
    *(
        "create",
        "upload",
        "preupload",
        "delete",
        "permanently",
        "update",
        "move",
        "copy",
        "duplicate",
        "super",
        "batch",
    ),
    *("add", "set", "merge", "comment", "edit", "rename", "change", "restart", "pause", "resume", "request"),
)
_JOBS = ("run_job", "run_uv_job")
_COMMITS = ("create_commit", "upload_file", "upload_folder", "delete_file", "delete_files", "delete_folder")

# The repositories that the script believes it has made.
_created: set[str] = set()


def install() -> None:
    after_import("huggingface_hub.hf_api", _hold_back_api)
    after_import("huggingface_hub.repocard", _show_no_card)
    # These read the repository back between their commits.
    after_import("datasets.arrow_dataset", functools.partial(_hold_back_push, ["Dataset"]))
    after_import("datasets.iterable_dataset", functools.partial(_hold_back_push, ["IterableDataset"]))
    after_import("datasets.dataset_dict", functools.partial(_hold_back_push, ["DatasetDict", "IterableDatasetDict"]))


def _hold_back_api(hub: Any) -> None:
    for name, method in list(vars(hub.HfApi).items()):
        if inspect.isfunction(method) and (name.split("_")[0] in _VERBS or name in _JOBS):
            _hold_back(hub.HfApi, name)
            # The module's functions are the methods of one instance.
            if inspect.ismethod(getattr(hub, name, None)):
                setattr(hub, name, getattr(getattr(hub, name).__self__, name))


def _hold_back_push(classes: list[str], module: Any) -> None:
    for name in classes:
        if hasattr(getattr(module, name, None), "push_to_hub"):
            _hold_back(getattr(module, name), "push_to_hub")


def _hold_back(owner: Any, name: str) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def held_back(*args: Any, **kwargs: Any) -> Any:
        given = dict(zip(inspect.signature(original).parameters, args)) | kwargs
        repository = str(given.get("repo_id") or given.get("bucket_id") or given.get("from_id") or "")
        if name != "preupload_lfs_files":  # a commit follows, which names them
            recording.write(records.Upload(name, repository, _what(given)))
        result = _result(name, repository, given)
        if not given.get("run_as_future"):
            return result
        from concurrent.futures import Future

        future: Future[Any] = Future()
        future.set_result(result)
        return future

    setattr(owner, name, held_back)


def _what(given: dict[str, Any]) -> list[str]:
    if "operations" in given:
        return [str(getattr(each, "path_in_repo", "")) for each in given["operations"]]
    what = given.get("folder_path") or given.get("path_in_repo")
    return [os.fspath(what)] if what else []


def _result(name: str, repository: str, given: dict[str, Any]) -> Any:
    from huggingface_hub import constants, hf_api

    # Only the Hub knows whose a repository without an owner would be.
    repository = repository if "/" in repository else f"held-back/{repository}"
    kind = "dataset" if name == "push_to_hub" else given.get("repo_type")
    address = f"{constants.ENDPOINT}/{constants.REPO_TYPES_URL_PREFIXES.get(kind, '')}{repository}"
    if name == "create_repo":
        _created.add(repository)
        return hf_api.RepoUrl(address)
    if name in _COMMITS or name == "push_to_hub":
        oid, message = "0" * 40, given.get("commit_message") or ""
        return hf_api.CommitInfo(
            commit_url=f"{address}/commit/{oid}", commit_message=message, commit_description="", oid=oid
        )
    return None


def _show_no_card(repocard: Any) -> None:
    """push_to_hub looks for a card in the repository that it has just made, and expects to find that at least."""
    load = repocard.RepoCard.load.__func__

    @functools.wraps(load)
    def load_unless_created(kind: Any, repo_id_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        if str(repo_id_or_path) in _created:
            from huggingface_hub.utils import LocalEntryNotFoundError

            raise LocalEntryNotFoundError(f"{repo_id_or_path} has no card, since trainspec held its making back")
        return load(kind, repo_id_or_path, *args, **kwargs)

    repocard.RepoCard.load = classmethod(load_unless_created)
