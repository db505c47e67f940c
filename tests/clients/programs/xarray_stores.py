"""Zarr by URL and by mapper, and NetCDF through a file."""

import sys

import fsspec
import numpy as np
import xarray as xr

top = sys.argv[1]
data = xr.Dataset({"t": (("x", "y"), np.arange(600.0).reshape(30, 20))})
data.isel(x=slice(20)).chunk(x=10).to_zarr(f"{top}/a.zarr", mode="w")
data.isel(x=slice(20, 30)).to_zarr(f"{top}/a.zarr", append_dim="x")
assert xr.open_zarr(f"{top}/a.zarr", storage_options={"anon": False}).load().equals(data)
assert xr.open_zarr(fsspec.get_mapper(f"{top}/a.zarr")).load().equals(data)

with fsspec.open(f"simplecache::{top}/a.nc", "wb") as file:
    file.write(data.to_netcdf(engine="h5netcdf"))
with fsspec.open(f"{top}/a.nc") as file:
    assert xr.open_dataset(file, engine="h5netcdf", chunks={"x": 10}).load().equals(data)
