//! The types that routines compute in.

use std::ops::Neg;

use matrixmultiply::CGemmOption::Standard;
use num_complex::Complex64;
use num_traits::NumAssign;

/// `f32`, `f64` or `Complex64`.
pub(crate) trait Number: Copy + NumAssign + Neg<Output = Self> {
    /// A real type drops the imaginary part.
    fn new(value: Complex64) -> Self;

    fn complex(self) -> Complex64;

    /// Adds `alpha a b` to `c`. The sizes are m, k and n, and all three are packed by columns.
    fn add_product(sizes: [usize; 3], alpha: Self, a: &[Self], b: &[Self], c: &mut [Self]);

    #[inline(always)]
    fn of_real(value: f64) -> Self {
        Self::new(Complex64 { re: value, im: 0.0 })
    }

    #[inline(always)]
    fn real(self) -> f64 {
        self.complex().re
    }

    #[inline(always)]
    fn conjugate(self) -> Self {
        Self::new(self.complex().conj())
    }
}

/// Calls one of `matrixmultiply`'s functions, which take raw pointers.
macro_rules! add_product {
    ($function:ident($($option:ident),*), $scalar:expr) => {
        #[allow(unsafe_code, reason = "a vector primitive")]
        fn add_product([m, k, n]: [usize; 3], alpha: Self, a: &[Self], b: &[Self], c: &mut [Self]) {
            assert_eq!([a.len(), b.len(), c.len()], [m * k, k * n, m * n]);
            let [alpha, one] = [alpha, Self::of_real(1.0)].map($scalar);
            // SAFETY: the slices have these sizes, and a complex number is laid out as an array of its parts.
            unsafe {
                matrixmultiply::$function(
                    $($option,)* m, k, n,
                    alpha, a.as_ptr().cast(), 1, m as isize, b.as_ptr().cast(), 1, k as isize,
                    one, c.as_mut_ptr().cast(), 1, m as isize,
                );
            }
        }
    };
}

impl Number for f32 {
    #[inline(always)]
    fn new(value: Complex64) -> f32 {
        value.re as f32
    }

    #[inline(always)]
    fn complex(self) -> Complex64 {
        Complex64 { re: self.into(), im: 0.0 }
    }

    add_product!(sgemm(), |scalar| scalar);
}

impl Number for f64 {
    #[inline(always)]
    fn new(value: Complex64) -> f64 {
        value.re
    }

    #[inline(always)]
    fn complex(self) -> Complex64 {
        Complex64 { re: self, im: 0.0 }
    }

    add_product!(dgemm(), |scalar| scalar);
}

impl Number for Complex64 {
    #[inline(always)]
    fn new(value: Complex64) -> Complex64 {
        value
    }

    #[inline(always)]
    fn complex(self) -> Complex64 {
        self
    }

    add_product!(zgemm(Standard, Standard), |scalar| [scalar.re, scalar.im]);
}
