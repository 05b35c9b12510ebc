# Sourced by the other scripts. Enters the repository and leaves `python3` with PyTorch and the
# build tools: the active environment's if it has PyTorch, and otherwise that of .venv.
cd "$(dirname "${BASH_SOURCE[0]}")/.."

has_torch() { python3 -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("torch"))'; }

if ! has_torch; then
  [ -d .venv ] || python3 -m venv .venv
  source .venv/bin/activate
fi
if ! has_torch; then
  if command -v nvcc >/dev/null || [ -x "${CUDA_HOME:-/usr/local/cuda}/bin/nvcc" ]; then
    python3 -m pip install torch==2.11.0 numpy
  else
    echo "No CUDA toolkit was found, so PyTorch and cutlass_ext are installed for the CPU only."
    python3 -m pip install torch==2.11.0 torchvision --index-url https://download.pytorch.org/whl/cpu
  fi
fi
python3 -m pip install --quiet torch 'setuptools>=70.1' 'cmake>=3.25' ninja
PATH="$(python3 -c 'import sysconfig; print(sysconfig.get_path("scripts"))'):$PATH"

# Builds the library in place and installs the package, with the extras given, as in "[test]",
# and any packages after them. PyTorch is pinned, or the newest torchvision would replace it.
install_package() {
  python3 -m pip install --verbose --no-build-isolation --editable ".${1:-}" "${@:2}" \
    "torch==$(python3 -c 'import importlib.metadata as m; print(m.version("torch"))')"
}
