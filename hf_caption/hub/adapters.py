"""Merge a peft adapter into its base model, so that every back end can run it."""

from pathlib import Path

from transformers import AutoModel

from ..core.errors import InputError
from ..models.integration.processing import CaptionProcessor
from .backbones import quiet_transformers


def merge_adapter(adapter: Path, base: Path, folder: Path) -> None:
    """Save the merged model in `folder`, with the adapter's processor if it has one."""
    try:
        from peft import PeftModel
    except ImportError:
        raise ImportError(f"{adapter} is a peft adapter, which needs: pip install peft") from None
    processor = CaptionProcessor.from_pretrained(adapter if (adapter / "processor_config.json").is_file() else base)
    with quiet_transformers():
        model = AutoModel.from_pretrained(base, trust_remote_code=False)
        if processor.tokens()[: model.config.vocab_size] != (model.config.vocabulary or processor.tokens()):
            raise InputError(
                f"The adapter {adapter} was trained on a model with other words than {base}: name that model's folder "
                "as base_model_name_or_path in its adapter_config.json."
            )
        model.resize_token_embeddings(len(processor.tokenizer))
        try:
            merged = PeftModel.from_pretrained(model, adapter, torch_device="cpu").merge_and_unload()
        except (RuntimeError, ValueError) as error:
            raise InputError(f"The adapter {adapter} does not fit {base}: {str(error).splitlines()[0]}") from None
        merged.save_pretrained(folder)
    processor.save_pretrained(folder)
