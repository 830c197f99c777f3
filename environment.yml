# gossipml with parallel HDF5. After creating and activating it: pip install .
name: gossipml
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - h5py=*=mpi_openmpi*
  - matplotlib-base
  - mpi4py>=4
  - networkx
  - numpy
  - openmpi>=5
  - pip
  - psutil
  - scikit-learn>=1.6
  - scipy>=1.13
  - threadpoolctl
  - tqdm
