! solver.f90 - a procedure in a module, and one outside any.
module heat_solver
contains
  subroutine relax_grid(x)
    real :: x
    x = x / 2
  end subroutine
end module

! Its symbol is what Intel's compiler would call energy in a module calc.
subroutine calc_mp_energy(x)
  real :: x
  print *, x
end subroutine
