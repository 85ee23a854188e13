mod layout;
mod ordering;
mod reading;
