! Fortran's part of ledger.c.
module arrays
  use iso_c_binding
  implicit none
  real(c_double), allocatable :: field(:)
contains
  subroutine by_allocate(bytes) bind(c)
    integer(c_size_t), value :: bytes
    allocate(field(bytes / 8))
    field = 1
  end subroutine

  subroutine deallocate_field() bind(c)
    deallocate(field)
  end subroutine
end module
