# A lab for each member of a class. The guestbook stands in for your own jobs.
#
#   usher invite workshop --seats 30 --expires 4h

template "workshop" {
  description = "A lab of your own, with an address that works from outside"
  import      = ["guestbook"]
}

input "title" {
  type        = string
  description = "What your lab is called"
  default     = "My lab"
}

# Traffic on the guestbook's route counts as activity, so labs that people
# walk away from make room for the next in line.
lease {
  idle = "20m"
  warn = "2m"
  max  = "4h"
}
