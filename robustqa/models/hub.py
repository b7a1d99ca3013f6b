"""Finds which commit of a hub model is meant, in one round trip if it is downloaded."""

import re
from pathlib import Path

from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

from robustqa.errors import ModelError, first_line


class HubModel:
    def __init__(self, name: str) -> None:
        self.name, self.is_offline = name, False

    def _current(self, file: str, revision: str | None) -> Path | None:
        """The downloaded file, if the hub has no newer one. With no network, a download would retry for a minute."""
        try:
            local = try_to_load_from_cache(self.name, file, revision=revision)
            if isinstance(local, str) and re.fullmatch("[0-9a-f]{40}", revision or ""):
                return Path(local)
            url = hf_hub_url(self.name, file, revision=revision)
            commit = get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT).commit_hash
        except (errors.HfHubHTTPError, errors.HFValidationError):
            return None
        except Exception:  # which one depends on the hub's HTTP library
            self.is_offline = True
            return None
        return Path(local) if isinstance(local, str) and Path(local).parent.name == commit else None

    def file(self, file: str, revision: str | None) -> Path | None:
        """None if the model has no such file, or if it is not downloaded and the hub is out of reach."""
        if not self.is_offline and (current := self._current(file, revision)):
            return current
        try:
            return Path(hf_hub_download(self.name, file, revision=revision, local_files_only=self.is_offline))
        except errors.GatedRepoError as error:
            raise ModelError(f"{self.name} is gated; accept its terms on the hub, then run: hf auth login") from error
        except (errors.HFValidationError, errors.RepositoryNotFoundError) as error:
            raise ModelError(f"{self.name} is neither a folder nor a hub model that you have access to") from error
        except errors.RevisionNotFoundError as error:
            raise ModelError(f"{self.name} has no revision {revision}") from error
        except errors.LocalEntryNotFoundError as error:
            if self.is_offline:
                return None
            raise self._refusal(error.__cause__ or error) from error
        except errors.EntryNotFoundError:
            return None
        except Exception as error:
            raise self._refusal(error) from error

    def _refusal(self, error: BaseException) -> ModelError:
        answer = first_line(error).removesuffix(": None.")
        return ModelError(f"{self.name} is not a folder, and the hub answered: {answer}")
