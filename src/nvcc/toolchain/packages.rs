//! The conda-forge packages that make up the pinned toolchain.

/// One archive of the toolchain, pinned by its digest.
pub struct Package {
    /// Its place in the channel.
    pub path: &'static str,
    pub bytes: u64,
    pub sha256: &'static str,
}

impl Package {
    pub fn name(&self) -> &'static str {
        self.path.rsplit('/').next().unwrap_or(self.path)
    }
}

/// nvcc, the runtime, CCCL, cuobjdump and nvdisasm.
pub const COMPILER: &[Package] = &[
    Package {
        path: "noarch/cuda-cccl_linux-64-12.9.27-ha770c72_0.conda",
        bytes: 1_150_650,
        sha256: "2ee3b9564ca326226e5cda41d11b251482df8e7c757e333d28ec75213c75d126",
    },
    Package {
        path: "noarch/cuda-crt-dev_linux-64-12.9.86-ha770c72_2.conda",
        bytes: 94_239,
        sha256: "e6257534c4b4b6b8a1192f84191c34906ab9968c92680fa09f639e7846a87304",
    },
    Package {
        path: "linux-64/cuda-crt-tools-12.9.86-ha770c72_2.conda",
        bytes: 29_138,
        sha256: "2da9964591af14ba11b2379bed01d56e7185260ee0998d1a939add7fb752db45",
    },
    Package {
        path: "noarch/cuda-cudart-dev_linux-64-12.9.79-h3f2d84a_0.conda",
        bytes: 389_140,
        sha256: "ffe86ed0144315b276f18020d836c8ef05bf971054cf7c3eb167af92494080d5",
    },
    Package {
        path: "noarch/cuda-cudart-static_linux-64-12.9.79-h3f2d84a_0.conda",
        bytes: 1_148_889,
        sha256: "d435f8a19b59b52ce460ee3a6bfd877288a0d1d645119a6ba60f1c3627dc5032",
    },
    Package {
        path: "noarch/cuda-cudart_linux-64-12.9.79-h3f2d84a_0.conda",
        bytes: 197_249,
        sha256: "6cde0ace2b995b49d0db2eefb7bc30bf00ffc06bb98ef7113632dec8f8907475",
    },
    Package {
        path: "linux-64/cuda-cuobjdump-12.9.82-hffce074_1.conda",
        bytes: 245_074,
        sha256: "113c354cb176eee131cc193507214a471bef73e000f5a143f7367c0e48d92959",
    },
    Package {
        path: "noarch/cuda-nvcc-dev_linux-64-12.9.86-he91c749_2.conda",
        bytes: 28_121,
        sha256: "a1672a34439a72869de9e011e935d41b62fc8dfb1a2700e85ed8a7a129b79981",
    },
    Package {
        path: "linux-64/cuda-nvcc-tools-12.9.86-he02047a_2.conda",
        bytes: 27_380_012,
        sha256: "0e849be7b5e4832ca218ec2c48a9ba3a15a984f629e2e54f38a53f4f57220341",
    },
    Package {
        path: "linux-64/cuda-nvdisasm-12.9.88-hffce074_1.conda",
        bytes: 5_518_360,
        sha256: "6851de88381f2ea0cbc5d18a91ae8a8ff6e682c6ee58c03c922902a0c25eb1a7",
    },
    Package {
        path: "noarch/cuda-nvvm-dev_linux-64-12.9.86-ha770c72_2.conda",
        bytes: 27_096,
        sha256: "522722dcaffd133e0c7500c69dc70e21ac34d6762dcbaabfe847439f944028f0",
    },
    Package {
        path: "linux-64/cuda-nvvm-tools-12.9.86-h4bc722e_2.conda",
        bytes: 24_246_736,
        sha256: "45f5e881ed0d973132a5475a0b5c066db6e748ef3a831a14dba8374b252e0067",
    },
];

/// The headers of the toolkit's libraries.
pub const HEADERS: &[Package] = &[
    Package {
        path: "linux-64/cuda-nvml-dev-12.9.79-hffce074_1.conda",
        bytes: 143_347,
        sha256: "82138fc5a18e0b3204749f8690936976a822d79bac35c525b6fad3554fd19bc3",
    },
    Package {
        path: "linux-64/cuda-nvrtc-dev-12.9.86-hecca717_1.conda",
        bytes: 36_819,
        sha256: "ae620051c16eabf7720a47c5115634d64f7703d32124555ad0afccfd4b8d7cf4",
    },
    Package {
        path: "linux-64/cuda-nvtx-dev-12.9.79-ha770c72_1.conda",
        bytes: 69_106,
        sha256: "59eb7c81f26d939f1d41e20a322106f2f9bd4f9ff3214caed469cb08528a5b3e",
    },
    Package {
        path: "linux-64/cuda-profiler-api-12.9.79-h7938cbb_1.conda",
        bytes: 23_668,
        sha256: "4f679dfbf2bf2d17abb507f31b0176c0e3572337b5005b9e36179948a53988ac",
    },
    Package {
        path: "linux-64/libcublas-dev-12.9.1.4-h676940d_1.conda",
        bytes: 92_793,
        sha256: "2cf8b9be18b0d1b2ae39ae51c89f34c74da2af4f8eb97f96327d32095ff986ab",
    },
    Package {
        path: "linux-64/libcufft-dev-11.4.1.4-hecca717_1.conda",
        bytes: 35_188,
        sha256: "1cec99c995b321f4184075194bf0306584092e5ac4bdd39c48a22b56b0ab3cee",
    },
    Package {
        path: "linux-64/libcurand-dev-10.3.10.19-h676940d_1.conda",
        bytes: 249_874,
        sha256: "b506f93e7bea6d0e060f09f4bac6db3f57586084ac309db0d44b3756f5b0bc80",
    },
    Package {
        path: "linux-64/libcusolver-dev-11.7.5.82-h676940d_2.conda",
        bytes: 61_710,
        sha256: "f2a974af90ecf6e47c2780741b5351c5f21d20bf6b9fb4448966f07d23ad27b8",
    },
    Package {
        path: "linux-64/libcusparse-dev-12.5.10.65-hecca717_2.conda",
        bytes: 52_779,
        sha256: "c6d7ec3ccef6dce988c3acc93198973ec9ff5aa9ffe99e07dd953c2d3b409a3b",
    },
    Package {
        path: "linux-64/libnvjitlink-dev-12.9.86-hecca717_2.conda",
        bytes: 27_452,
        sha256: "5656c1b2f12a64725377c25cae3c90c97a2240036981ecb0dbab4715ed0f2fb7",
    },
];

pub const NVRTC: &[Package] = &[Package {
    path: "linux-64/cuda-nvrtc-12.9.86-hecca717_1.conda",
    bytes: 67_168_282,
    sha256: "68f81268c25befa9b70dc49af469ab0eb131960e3700b9a4edb46a32da343a28",
}];

pub const NVJITLINK: &[Package] = &[Package {
    path: "linux-64/libnvjitlink-12.9.86-hecca717_2.conda",
    bytes: 30_515_495,
    sha256: "3b1c851f4fc42d347ce1c1606bdd195343a47f121e0fceb7a1f1e5aa1d497da9",
}];
