//! The conda-forge packages that make up the pinned toolchain: nvcc, the runtime, CCCL, cuobjdump and nvdisasm.

/// One archive of the toolchain, pinned by its digest.
pub struct Package {
    /// Its place in the channel.
    pub path: &'static str,
    pub bytes: u64,
    pub sha256: &'static str,
}

pub const PACKAGES: [Package; 12] = [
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
